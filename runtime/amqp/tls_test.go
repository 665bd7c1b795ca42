package amqp_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/amqp"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// certificates is a self-signed certificate, and the address that serves it.
type certificates struct {
	address, cert, key string
	roots              *x509.CertPool
}

func newCertificates(t *testing.T) certificates {
	r, dir := backendtest.NewRig(t, nil), t.TempDir()
	c := certificates{
		"127.0.0.1:" + testserver.FreePort(t),
		filepath.Join(dir, "cert.pem"),
		filepath.Join(dir, "key.pem"),
		x509.NewCertPool(),
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.Must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	r.Must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	r.Must(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	c.roots.AppendCertsFromPEM(certPEM)
	r.Must(os.WriteFile(c.cert, certPEM, 0o600))
	r.Must(os.WriteFile(c.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return c
}

func (c certificates) serverConfig() []string {
	return []string{
		"listeners.ssl.1 = " + c.address, "ssl_options.certfile = " + c.cert, "ssl_options.keyfile = " + c.key,
		"ssl_options.verify = verify_none", "ssl_options.fail_if_no_peer_cert = false",
	}
}

func (c certificates) test(r rig) {
	secure := "amqps://guest:guest@" + c.address + "/"
	if _, err := amqp.Open(r.Context(), secure); !errors.As(err, new(*tls.CertificateVerificationError)) {
		r.Errorf("an unknown certificate gave %v", err)
	}
	config := &tls.Config{RootCAs: c.roots}
	if _, err := amqp.Open(r.Context(), r.server.URL, amqp.WithTLS(config)); err == nil {
		r.Error("WithTLS connected to a plain port")
	}
	record, tries := backendtest.Record(nil)
	r.Open = opener("amqp://guest:guest@"+c.address, amqp.WithTLS(config))
	r.Worker(async.Config{}, record)
	r.Open = opener(secure + "?cacertfile=" + c.cert)
	r.Must(r.Producer().Do(r.Context(), 1))
	backendtest.Receive(r, tries)
}

func TestTheURLGivesAClientCertificate(t *testing.T) {
	r, c := backendtest.NewRig(t, nil), newCertificates(t)
	own, err := tls.LoadX509KeyPair(c.cert, c.key)
	r.Must(err)
	handshakes := make(chan tls.ConnectionState, 1)
	listener, err := tls.Listen("tcp", c.address, &tls.Config{
		Certificates: []tls.Certificate{own},
		ClientAuth:   tls.RequireAnyClientCert,
	})
	r.Must(err)
	defer func() { _ = listener.Close() }()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			handshakes <- conn.(*tls.Conn).ConnectionState()
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	_, err = amqp.Open(t.Context(), "amqps://"+c.address+"/?cacertfile="+c.cert+"&certfile="+c.cert+"&keyfile="+c.key)
	if state := backendtest.Receive(t, handshakes); err == nil || len(state.PeerCertificates) != 1 {
		t.Errorf("the server got %d certificates, and the client %v", len(state.PeerCertificates), err)
	}
}
