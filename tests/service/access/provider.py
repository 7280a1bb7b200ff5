"""Django OAuth Toolkit as an OpenID Connect provider, in a process of its own on loopback.

It is given the service's address on its standard input, once it has printed its own.
"""

import secrets
import subprocess
import sys
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

CLIENT, SECRET, PASSWORD = "treatwise-page", "a secret & more for the client", "correct horse"
GROUPS = {"nurse": ["ward"], "doctor": ["ward", "prescribers"], "visitor": []}
LOGIN = """<form method="post">{% csrf_token %}{{ form }}<input type="hidden" name="next" value="{{ next }}">
<button>Log in</button></form>"""


@contextmanager
def provider(folder):
    """Its issuer's URL, and a function that registers the service at an address as its client."""
    command = [sys.executable, __file__, folder / "provider.sqlite"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def register(origin):
            print(origin, file=child.stdin, flush=True)
            assert child.stdout.readline() == "ready\n"

        try:
            yield child.stdout.readline().strip(), register
        finally:
            child.kill()


def serve(database):
    import django
    from cryptography.hazmat.primitives import serialization as written
    from cryptography.hazmat.primitives.asymmetric import rsa
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application

    class Quiet(WSGIRequestHandler):
        def log_message(self, *_):
            pass

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True

    server = make_server("127.0.0.1", 0, None, Server, Quiet)
    print(f"http://127.0.0.1:{server.server_port}/o", flush=True)
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(written.Encoding.PEM, written.PrivateFormat.PKCS8, written.NoEncryption())
    pages = {
        "registration/login.html": LOGIN,
        "oauth2_provider/base.html": "{% block content %}{% endblock %}",
    }
    loaders = [
        ("django.template.loaders.locmem.Loader", pages),
        "django.template.loaders.app_directories.Loader",
    ]
    settings.configure(
        SECRET_KEY=secrets.token_hex(),
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF="__main__",
        LOGIN_URL="/login/",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
        MIGRATION_MODULES=dict.fromkeys(("auth", "contenttypes", "sessions", "oauth2_provider")),
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        INSTALLED_APPS=[
            *(f"django.contrib.{each}" for each in ("auth", "contenttypes", "sessions")),
            "oauth2_provider",
        ],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        TEMPLATES=[
            {"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": loaders}}
        ],
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": pem.decode(),
            "OIDC_RP_INITIATED_LOGOUT_ENABLED": True,
            "PKCE_REQUIRED": True,
            "SCOPES": dict.fromkeys(("openid", "profile", "email"), ""),
            "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
        },
    )
    django.setup()
    _populate()
    server.set_app(get_wsgi_application())
    print("ready", flush=True)
    server.serve_forever()


def _populate():
    from django.contrib.auth.models import Group, User
    from django.contrib.auth.views import LoginView
    from django.core.management import call_command
    from django.urls import include, path
    from oauth2_provider.models import Application
    from oauth2_provider.oauth2_validators import OAuth2Validator

    class Validator(OAuth2Validator):
        """The address and the groups are given at UserInfo alone."""

        def get_userinfo_claims(self, request):
            groups = [each.name for each in request.user.groups.all()]
            return super().get_userinfo_claims(request) | {"email": request.user.email, "groups": groups}

    globals()["Validator"] = Validator
    globals()["urlpatterns"] = [
        path("o/", include("oauth2_provider.urls")),
        path("login/", LoginView.as_view()),
    ]
    call_command("migrate", run_syncdb=True, verbosity=0)
    for name, groups in GROUPS.items():
        user = User.objects.create_user(name, f"{name}@hospital.example", PASSWORD)
        user.groups.set(Group.objects.get_or_create(name=each)[0] for each in groups)
    Application.objects.create(
        client_id=CLIENT,
        client_secret=SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        skip_authorization=True,
        redirect_uris=f"{input()}/signed-in",
    )


if __name__ == "__main__":
    serve(sys.argv[1])
