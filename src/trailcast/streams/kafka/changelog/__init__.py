"""The changelog topics, which hold the true state: following, restoring and seeding them."""
