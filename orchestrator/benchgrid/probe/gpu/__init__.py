"""What the probe asks of NVIDIA's driver while the tests run: is the context alive, and was the card used?"""
