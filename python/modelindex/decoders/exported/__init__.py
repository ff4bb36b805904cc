"""A torch.export program as JSON beside its weights: what ETRecords and .pt2 files have in common."""
