package textfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
)

const (
	maxPEMBytes = 16 << 20
	beginPEM    = "-----BEGIN "
)

// pemLines undoes what joining files does, also where the first had no line end.
var pemLines = strings.NewReplacer(ByteOrderMark, "\n", "\r", "\n", "-----"+beginPEM, "-----\n"+beginPEM)

// ReadPEM returns a file's PEM blocks, written out cleanly. A block that is damaged is an
// error, where encoding/pem would pass over it.
func ReadPEM(path string) ([]byte, error) {
	text, err := Read(path, maxPEMBytes)
	if err != nil {
		return nil, err
	}
	var lines, clean []byte
	for line := range strings.Lines(pemLines.Replace(text)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(append(lines, line...), '\n')
		}
	}
	whole := 0
	for block, rest := pem.Decode(lines); block != nil; block, rest = pem.Decode(rest) {
		if strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, fmt.Errorf("the key in %s has a passphrase; remove it with openssl pkey", path)
		}
		clean, whole = append(clean, pem.EncodeToMemory(block)...), whole+1
	}
	switch most := max(bytes.Count(lines, []byte(beginPEM)), bytes.Count(lines, []byte("-----END "))); {
	case most == 0:
		return nil, fmt.Errorf("the file %s holds no PEM, which starts with -----BEGIN; openssl converts DER and PKCS #12 to it", path)
	case whole < most:
		return nil, fmt.Errorf("the file %s must hold whole certificates or keys in PEM, each in lines from -----BEGIN to -----END, and one is damaged", path)
	}
	return clean, nil
}

// ReadKeyPair reads a certificate chain and its key, which may be in one file.
func ReadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, err := ReadPEM(certPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := ReadPEM(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// Certificates returns the certificates among the blocks that ReadPEM has returned.
func Certificates(blocks []byte) (certificates []*x509.Certificate, err error) {
	for block, rest := pem.Decode(blocks); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d in the file is not sound: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	return certificates, nil
}
