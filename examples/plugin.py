"""A plug-in: one more score for classification, and a kind of task with a loss of its own."""

from sklearn.metrics import matthews_corrcoef

from dpsweep.extend import Classification, ClassificationRows, register_kind, register_metric


@register_metric("classification", label="Matthews correlation", share=False)
def matthews(gold, predicted):
    return matthews_corrcoef(gold, predicted)


class Focal(Classification):
    def losses(self, logits, batch):
        """One for each input. Those that the model is already sure of count less (Lin et al. 2017)."""
        entropy = super().losses(logits, batch)
        return (1 - (-entropy).exp()) ** 2 * entropy


register_kind("focal", ClassificationRows, Focal)
