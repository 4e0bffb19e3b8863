"""Ledgers as each stored format wrote them. Every later release must carry on from them."""
