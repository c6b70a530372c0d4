"""What is measured on trained runs."""
