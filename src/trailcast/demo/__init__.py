"""The whole pipeline on a simulated shop, with no broker, shown in the terminal and on the dashboard."""
