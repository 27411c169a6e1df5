"""What every route shares: the gate, limits, errors as replies, paging and the API's document."""
