"""What every part of glmjax shares: the recipe protocol, rows, batches, masks, draws and `collate`."""
