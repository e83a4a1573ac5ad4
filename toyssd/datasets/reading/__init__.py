"""The read stage: from a discovered layout to one record for each image and declared split."""
