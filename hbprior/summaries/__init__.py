"""What a user is told of a prior or a fit. Every number here summarises the posterior."""
