"""From raw scores to log-likelihood ratios that can be relied on."""
