package amqp

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
)

// secure starts TLS on conn. amqp091 would do so above the tuner, which has to read the frames.
func (n node) secure(ctx context.Context, conn net.Conn, given *tls.Config) (net.Conn, error) {
	config := given.Clone()
	if config == nil {
		var err error
		if config, err = n.readTLSFiles(); err != nil {
			return nil, err
		}
	}
	config.ServerName = cmp.Or(config.ServerName, n.uri.Host)
	client := tls.Client(conn, config)
	return client, client.HandshakeContext(ctx)
}

// readTLSFiles reads what the URL names. It runs for each connection, since certificates are renewed.
func (n node) readTLSFiles() (*tls.Config, error) {
	config := &tls.Config{ServerName: n.uri.ServerName, MinVersion: tls.VersionTLS12}
	if n.uri.CACertFile != "" {
		roots, err := os.ReadFile(n.uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("read the URL's cacertfile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(roots)
	}
	if n.uri.CertFile != "" && n.uri.KeyFile != "" {
		own, err := tls.LoadX509KeyPair(n.uri.CertFile, n.uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read the URL's certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}
