package serving

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

type client struct {
	net.Conn
	t        *testing.T
	listener *guardedListener
}

// guarded starts a server on which the path /login has a login.
func guarded(t *testing.T, connections, bytes int) (dial func(sent string) client) {
	server := httptest.NewUnstartedServer(nil)
	server.Config = newHTTPServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			Authenticated(r.Context())
			CountAgainst(r.Context(), "user "+r.URL.RawQuery)
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}))
	listener := guard(server.Config, server.Listener, 0)
	listener.maxConnections, listener.maxUnauthenticated, listener.maxBytes, server.Listener = 16, connections, bytes, listener
	server.Start()
	t.Cleanup(server.Close)
	return func(sent string) client {
		c, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.Close() })
		_ = c.SetDeadline(time.Now().Add(10 * time.Second))
		_, _ = io.WriteString(c, sent)
		return client{c, t, listener}
	}
}

// gets sends the rest of a request. The code 0 stands for a closed connection.
func (p client) gets(rest string, want int) client {
	p.t.Helper()
	_, _ = io.WriteString(p, rest)
	code := 0
	if response, err := http.ReadResponse(bufio.NewReader(p), nil); err == nil {
		code = response.StatusCode
		_ = response.Body.Close()
	} else if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // It is not wrapped.
		p.t.Fatal("the connection is still open")
	}
	if code != want {
		p.t.Fatalf("got %d, not %d", code, want)
	}
	return p
}

// awaitIdle waits until the server counts a connection as idle, which it does some time after it has answered.
func (p client) awaitIdle() client {
	for idle := 0; idle == 0; time.Sleep(time.Millisecond) {
		p.listener.mu.Lock()
		idle = len(p.listener.idle)
		p.listener.mu.Unlock()
	}
	return p
}

const (
	begun = "GET / HTTP/1.1\r\nHost: x\r\n"
	login = "GET /login HTTP/1.1\r\nHost: x\r\n\r\n"
)

func TestTheOldestConnectionWithNoLoginMakesRoom(t *testing.T) {
	dial := guarded(t, 2, 1<<20)
	known := dial("").gets(login, 200)
	oldest, newer := dial(begun), dial(begun)
	dial("").gets(login, 200)
	oldest.gets("", 0)
	newer.gets("\r\n", 200)
	known.gets(login, 200)
}

func TestTheLargestRequestWithNoLoginMakesRoom(t *testing.T) {
	dial := guarded(t, 10, 10_000)
	small, large, medium := dial(begun), dial(begun+strings.Repeat("a: b\r\n", 1300)), dial(begun+strings.Repeat("a: b\r\n", 500))
	large.gets("", 0)
	medium.gets("\r\n", 200)
	// What has been answered counts no more.
	for range 500 {
		small.gets("\r\n"+begun, 200)
	}
}

func TestHeadersAreBoundedAsTheyAreRead(t *testing.T) {
	dial := guarded(t, 10, 1<<20)
	dial(begun).gets(strings.Repeat("a: b\r\n", 12_000), http.StatusRequestHeaderFieldsTooLarge)
	dial(begun).gets(strings.Repeat("a: b\r\n", 10_000)+"\r\n", 200)
}

func TestAFullListenerMakesRoom(t *testing.T) {
	dial := guarded(t, 10, 1<<20)
	// The server says to go on once the handler reads the body.
	upload := func(user string) client {
		return dial("").gets("POST /login?"+user+" HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n", 100)
	}
	idle, older, newer := dial("").gets(login, 200).awaitIdle(), dial(begun), dial(begun)
	var light []client
	for i := range 11 {
		light = append(light, upload(fmt.Sprint(i)))
	}
	heavy := []client{upload("heavy"), upload("heavy")}

	light = append(light, upload("a"))
	older.gets("", 0)
	light = append(light, upload("b"))
	idle.gets("", 0)
	light = append(light, upload("c"))
	newer.gets("\r\n", 200)
	for _, c := range light {
		c.gets("x", 200)
	}
	answered := 0
	for _, c := range heavy {
		_, _ = io.WriteString(c, "x")
		if n, _ := c.Read(make([]byte, 1)); n > 0 {
			answered++
		}
	}
	if answered != 1 {
		t.Errorf("%d of the heaviest user's two connections are left", answered)
	}
}
