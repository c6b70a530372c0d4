import torch
import transformers

from dpsweep.training.writing import Decoding

END, MOST = 0, 30
# The chances of the end and of three tokens. The model hesitates, may then well end, and at last repeats itself.
CHANCES = [[0.001, 0.6, 0.25, 0.149]] * 3 + [[0.35, 0.63, 0.01, 0.01]] * 4 + [[0.001, 0.997, 0.001, 0.001]] * MOST


def stuttering(ids, scores):
    return torch.tensor(CHANCES[ids.shape[1] - 1]).log().expand_as(scores)


def test_a_repeated_phrase_does_not_win_a_beam_search():
    ends = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=4, n_embd=4, n_layer=1, n_head=1, **ends))

    def length(**options):
        return model.generate(torch.tensor([[1]]), logits_processor=[stuttering], **options).shape[1] - 1

    assert length(num_beams=4, max_new_tokens=MOST) == MOST
    assert length(**Decoding(MOST, beams=4).options) < 8
