"""One backward pass, kept as factors from which per-record norms, sums and products follow."""
