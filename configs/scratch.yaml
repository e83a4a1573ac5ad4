# A cheap backbone from a random start: nothing is downloaded.
backbone: plain
weights: random
lr: 6e-3
batch_size: 8 # a random start gains from more steps
