"""The WSGI application. Importing it collects the static files."""

import os

import django

from kb.site.handler import CollectingHandler
from kb.site.static_files import collect_static_files

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kb.site.settings")
django.setup(set_prefix=False)
# WhiteNoise lists the files when the handler is built.
collect_static_files()
application = CollectingHandler()
