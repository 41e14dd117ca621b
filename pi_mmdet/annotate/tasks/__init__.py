"""What there is to label: the items, their crops, the question, and the folder that holds them."""
