"""From image records to padded batches: the source and target branches, and single images to detect on."""
