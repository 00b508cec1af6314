"""What training sees: matching, coverage, fitting, the loss and the crop."""
