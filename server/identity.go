package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/edge/auth"
)

// noteCertificate must see each request that comes from a client and not from another
// node. Only after it does the request's certificate header count.
func noteCertificate(r *http.Request) {
	r.Header.Del(edge.CertificateHeader)
	if certificate := auth.DescribeCertificate(r.TLS); certificate != "" {
		r.Header.Set(edge.CertificateHeader, certificate)
	}
}

// credentialsOf returns what is in a request's Authorization header. A bearer token is a
// password without a user.
func credentialsOf(r *http.Request) edge.Credentials {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return edge.Credentials{Password: strings.Clone(strings.TrimSpace(token))}
	}
	user, password, _ := r.BasicAuth()
	return edge.Credentials{User: user, Password: password}
}

// plainUsers checks the credentials of a connection or request without a certificate.
type plainUsers struct{ *auth.Authenticator }

// certifiedUsers does so for one with a certificate.
type certifiedUsers struct {
	*auth.Authenticator
	certificate string
}

func (s *Server) usersFor(r *http.Request) edge.Users {
	if certificate := r.Header.Get(edge.CertificateHeader); certificate != "" {
		return certifiedUsers{s.users, strings.Clone(certificate)}
	}
	return plainUsers{s.users} // a connection keeps this, and it takes no memory
}

// Authenticate implements edge.Users.
func (u plainUsers) Authenticate(ctx context.Context, address, user, password string) (channel.Identity, *fault.Error) {
	return certifiedUsers{Authenticator: u.Authenticator}.Authenticate(ctx, address, user, password)
}

// Authenticate implements edge.Users.
func (u certifiedUsers) Authenticate(ctx context.Context, address, user, password string) (channel.Identity, *fault.Error) {
	return u.Authenticator.Authenticate(ctx, auth.Offer{Address: address, User: user, Password: password, Certificate: u.certificate})
}
