from .app import create_app as create_app
from .app import create_page_app as create_page_app
from .options import ServerOptions as ServerOptions
from .service import model_for as model_for
