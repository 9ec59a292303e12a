package wsconn

import (
	"cmp"
	"crypto/tls"
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/textfile"
)

// ShowCertificate has a client show the certificate that the files hold at each
// handshake. Without keyFile, the key is in certFile too.
func ShowCertificate(config *tls.Config, certFile, keyFile string) error {
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := textfile.ReadKeyPair(certFile, cmp.Or(keyFile, certFile))
		if err != nil {
			return nil, fmt.Errorf("load the client certificate %q and its key: %w", certFile, err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return err
}
