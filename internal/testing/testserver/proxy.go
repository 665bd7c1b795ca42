package testserver

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy passes connections on to a server, as a firewall does, and can stop passing their bytes.
type Proxy struct {
	// URL is the server's, with the proxy's address.
	URL string

	mu    sync.Mutex
	links []*link
	// silent is how new connections begin.
	silent bool

	// delay is added to each round trip, and freezeAt is the length of an answer at which the client stops reading.
	delay, freezeAt atomic.Int64
	frozen          chan struct{}
	traffic         Traffic
	// sought is a text to look for, and seen says that it has passed.
	sought atomic.Pointer[string]
	seen   atomic.Bool
}

// link is a client's connection, and the one to the server.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
	// answered counts the bytes that the server has sent since the client's last.
	answered atomic.Int64
	closing  sync.Once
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
	p := &Proxy{URL: u.String(), frozen: make(chan struct{}, 1)}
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
			answers := p.countAnswers
			if u.Scheme == "postgres" {
				answers = p.countCompletions()
			}
			passing.Go(func() { p.pass(l, client, server, p.countRequest) })
			passing.Go(func() { p.pass(l, server, client, answers) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		for _, l := range p.links {
			p.close(l)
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
	p.traffic.Connections++
	p.traffic.MostConnections = max(p.traffic.MostConnections, p.traffic.Connections)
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

// Delay adds to the time of each round trip, as distance does.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// FreezeAt has the client seem to freeze once it has read so many bytes of one answer, so that the server is left
// sending the rest. All connections are then cut off as by [Proxy.Partition], and the returned channel tells of that.
func (p *Proxy) FreezeAt(bytes int) <-chan struct{} {
	p.freezeAt.Store(int64(bytes))
	return p.frozen
}

// Seek looks for a text in all that passes from now on. It misses one that two reads have a part of.
func (p *Proxy) Seek(text string) (seen func() bool) {
	p.seen.Store(false)
	p.sought.Store(&text)
	return p.seen.Load
}

// chunk is some bytes, and when they arrive.
type chunk struct {
	data []byte
	at   time.Time
}

func (p *Proxy) pass(l *link, from, to net.Conn, count func(*link, []byte)) {
	chunks, written := make(chan chunk, 256), make(chan struct{})
	defer func() { <-written }()
	defer close(chunks)
	go func() {
		defer close(written)
		for c := range chunks {
			time.Sleep(time.Until(c.at))
			if _, err := to.Write(c.data); err != nil || c.data == nil {
				p.close(l)
			}
		}
	}()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		at := time.Now().Add(time.Duration(p.delay.Load()) / 2)
		if n > 0 && !l.silent.Load() {
			count(l, buffer[:n])
			if text := p.sought.Load(); text != nil && bytes.Contains(buffer[:n], []byte(*text)) {
				p.seen.Store(true)
			}
			chunks <- chunk{bytes.Clone(buffer[:n]), at}
		}
		if err != nil && !l.silent.Load() {
			chunks <- chunk{nil, at}
		}
		if limit := p.freezeAt.Load(); from == l.server && limit > 0 && l.answered.Load() > limit {
			p.freeze()
			return
		}
		if err != nil {
			return
		}
	}
}

func (p *Proxy) freeze() {
	p.freezeAt.Store(0)
	p.Partition()
	select {
	case p.frozen <- struct{}{}:
	default:
	}
}

func (p *Proxy) close(l *link) {
	l.closing.Do(func() {
		_ = l.client.Close()
		_ = l.server.Close()
		p.count(func(t *Traffic) { t.Connections-- })
	})
}
