"""The page on which a job is reviewed.

Until it is confirmed, a change is a draft in the browser's storage, which survives a reload, a failed save
and a restart of the command. The open document never changes by itself: the page offers a newer reading, and
shows both versions if another tab has confirmed other values. Enter does nothing in a document's first 0.6
seconds, so a double press confirms only one. Requests from other sites are refused.
"""
