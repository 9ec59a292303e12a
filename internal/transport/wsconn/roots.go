package wsconn

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/textfile"
)

// LoadRoots reads a PEM file of the certificates that a client is to trust.
func LoadRoots(path string) (*x509.CertPool, error) {
	pem, err := textfile.ReadPEM(path)
	if errors.As(err, new(*fs.PathError)) {
		return nil, fmt.Errorf("read the CA file: %w", err)
	} else if err != nil {
		return nil, fault.New(fault.BadRequest, "the CA file holds no PEM certificate that can be used: %v", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fault.New(fault.BadRequest, "the CA file %q holds no PEM certificate", path)
	}
	return roots, nil
}
