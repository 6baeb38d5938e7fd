"""A private certificate authority."""

import ssl

from tests.support.programs import run_program

STORE_PASSWORD = "store-password"


class Certificates:
    """A CA in `directory`, and the certificate that it issues for `localhost`."""

    def __init__(self, directory):
        self.directory = directory
        self.ca_file = directory / "ca.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        self._run(f"{request} -subj /CN=authority -keyout ca.key -out ca.pem")
        self._run(
            f"{request} -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem "
            "-CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false"
        )

    def create_server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.directory / "server.pem", self.directory / "server.key")
        return context

    def create_keystore(self):
        self._run(
            "openssl pkcs12 -export -in server.pem -inkey server.key -out server.p12 "
            f"-passout pass:{STORE_PASSWORD}"
        )
        return self.directory / "server.p12"

    def create_truststore(self, store_type="jks"):
        self._run(
            f"keytool -importcert -noprompt -file ca.pem -keystore trust.{store_type} "
            f"-storetype {store_type} -storepass {STORE_PASSWORD}"
        )
        return self.directory / f"trust.{store_type}"

    def _run(self, command):
        run_program(command.split(), cwd=self.directory)
