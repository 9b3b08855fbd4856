"""The data pipeline and the trainer that the single-frame networks share."""
