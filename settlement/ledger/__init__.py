"""The operations, one module per concern, and the handles through which users call them."""
