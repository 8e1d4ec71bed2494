"""Link rates, hosts and networks, and the presets that are built from them."""
