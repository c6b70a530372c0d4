import torch
import transformers

from dpsweep.training.writing import Decoding

END, MOST = 0, 30


def stuttering(ids, scores):
    """It hesitates for three tokens, may well end after them, and otherwise repeats itself ever more surely."""
    step = ids.shape[1]
    chances = (
        [0.001, 0.4, 0.3, 0.299] if step <= 3 else [0.4, 0.5, 0.05, 0.05] if step == 4 else [0.02, 0.97, 0.005, 0.005]
    )
    return torch.tensor(chances).log().expand_as(scores)


def test_a_repeated_phrase_does_not_win_a_beam_search():
    ends = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=4, n_embd=4, n_layer=1, n_head=1, **ends))

    def length(**options):
        return model.generate(torch.tensor([[1]]), logits_processor=[stuttering], **options).shape[1] - 1

    assert length(num_beams=4, max_new_tokens=MOST) == MOST
    assert 3 < length(**Decoding(MOST, beams=4).options) < 8
