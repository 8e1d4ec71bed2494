"""Plans for whole training jobs: stating, solving, searching, verifying and running them."""
