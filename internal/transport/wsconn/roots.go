package wsconn

import (
	"crypto/x509"
	"fmt"
	"os"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// LoadRoots reads a PEM file of the certificates that a client is to trust.
func LoadRoots(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fault.New(fault.BadRequest, "the CA file %q holds no PEM certificate", path)
	}
	return roots, nil
}
