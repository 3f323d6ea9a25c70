"""All use of the private attributes and undocumented behaviour of other libraries."""
