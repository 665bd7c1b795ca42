package testserver

import (
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy passes connections on to a server, as a firewall does, and can stop passing their bytes.
type Proxy struct {
	// URL is the server's, with the proxy's address.
	URL string

	mu    sync.Mutex
	links []*link
	// silent is how new connections begin.
	silent bool
}

// link is a client's connection, and the one to the server.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// NewProxy starts a proxy to the private server at address, which is a URL.
func NewProxy(t testing.TB, address string) *Proxy {
	t.Helper()
	u, err := url.Parse(address)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &Proxy{URL: u.String()}
	var accepting, passing sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			l := p.add(client, server)
			passing.Go(func() { l.pass(client, server) })
			passing.Go(func() { l.pass(server, client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		for _, l := range p.links {
			l.close()
		}
		passing.Wait()
	})
	return p
}

func (p *Proxy) add(client, server net.Conn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &link{client: client, server: server}
	l.silent.Store(p.silent)
	p.links = append(p.links, l)
	return l
}

// Forget drops all further bytes of the open connections. Neither end learns of that, nor of the other's close.
func (p *Proxy) Forget() { p.Partition()() }

// Partition is like [Proxy.Forget], also for the connections that are made before the returned function is called.
func (p *Proxy) Partition() (heal func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = true
	for _, l := range p.links {
		l.silent.Store(true)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.silent = false
	}
}

func (l *link) pass(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if l.silent.Load() {
			if err != nil {
				return
			}
			continue
		}
		if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
			l.close()
			return
		}
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
