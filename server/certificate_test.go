package server

import (
	"crypto/tls"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testcert"
)

func (s *site) wantUntrusted(options ...callsign.Option) {
	s.t.Helper()
	if _, err := s.try(options...); !errors.As(err, new(*tls.CertificateVerificationError)) {
		s.t.Fatalf("got %v, want a failure to verify", err)
	}
}

func TestClientsVerifyTheCertificateAndItsName(t *testing.T) {
	pair := testcert.New(t)
	s := startSite(t, pair.YAML())
	s.wantUntrusted()
	s.wantUntrusted(callsign.CAFile(testcert.New(t).Cert))
	s.wantUntrusted(callsign.CAFile(pair.Cert), callsign.TLS(&tls.Config{ServerName: "other.example"}))
	s.must(s.publish(s.connect(callsign.CAFile(pair.Cert))))
}

func TestARenewedCertificateIsUsedOnceBothFilesAreThere(t *testing.T) {
	served, renewed := testcert.New(t), testcert.New(t)
	s := startSite(t, served.YAML())
	oldCA := testcert.New(t).Cert
	replace := func(to, from string) {
		data, err := os.ReadFile(from)
		s.must(err)
		s.must(os.WriteFile(to, data, 0o600))
		s.must(os.Chtimes(to, time.Time{}, time.Now().Add(time.Minute))) // a file system's clock may be coarse
	}
	replace(oldCA, served.Cert)
	early := s.connect(callsign.CAFile(oldCA))

	replace(served.Cert, renewed.Cert)
	s.connect(callsign.CAFile(oldCA))
	if !s.logged("the old one stays in use") || s.Reload() == nil {
		t.Error("a certificate without its key went unreported")
	}
	replace(served.Key, renewed.Key)
	s.connect(callsign.CAFile(renewed.Cert))
	s.wantUntrusted(callsign.CAFile(oldCA))
	s.must(s.publish(early))

	moved := testcert.New(t)
	s.must(s.reload(moved.YAML()))
	s.connect(callsign.CAFile(moved.Cert))
}

func TestAKeyThatDoesNotFitIsReportedWithBothFiles(t *testing.T) {
	pair := testcert.Pair{Cert: testcert.New(t).Cert, Key: testcert.New(t).Key}
	if _, err := Check(Options{Config: pair.YAML()}); err == nil || !strings.Contains(err.Error(), "server.pem") || !strings.Contains(err.Error(), "server.key") {
		t.Errorf("got %v", err)
	}
}
