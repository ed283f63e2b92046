"""The scripts that go beside an exported model. They import neither torch nor farshore.

Export checks a graph through their `prepare`, so each is verified with every model that it is copied for.
"""
