"""What every layer shares: sites, results, saved files, the cache and progress bars."""
