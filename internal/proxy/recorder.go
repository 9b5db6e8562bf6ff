package proxy

import (
	"bufio"
	"cmp"
	"net"
	"net/http"
	"time"
)

// recorder notes the status of an answer, and drops a client that has stopped reading its watch.
type recorder struct {
	http.ResponseWriter
	code int
	// failed is set once the client has not taken a write.
	failed bool
	// patience is how long one write may block, or zero for no limit.
	patience time.Duration
	// streaming, if set, is called on each flush and on an upgrade.
	streaming func()
}

func (r *recorder) WriteHeader(code int) {
	if code >= http.StatusOK {
		r.code = code
	}
	r.ResponseWriter.WriteHeader(code)
}

func (r *recorder) Write(data []byte) (int, error) {
	r.code = cmp.Or(r.code, http.StatusOK)
	defer r.hurry()()
	n, err := r.ResponseWriter.Write(data)
	r.failed = r.failed || err != nil
	return n, err
}

func (r *recorder) FlushError() error {
	if r.streaming != nil {
		r.streaming()
	}
	defer r.hurry()()
	return http.NewResponseController(r.ResponseWriter).Flush()
}

// hurry sets a deadline until the result is called. Over HTTP/2, one that is left set would end a quiet watch.
func (r *recorder) hurry() (done func()) {
	if r.patience == 0 {
		return func() {}
	}
	controller := http.NewResponseController(r.ResponseWriter)
	_ = controller.SetWriteDeadline(time.Now().Add(r.patience))
	return func() { _ = controller.SetWriteDeadline(time.Time{}) }
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	connection, buffer, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	r.code = http.StatusSwitchingProtocols
	if r.streaming != nil {
		r.streaming()
	}
	if r.patience != 0 {
		connection = hurriedConn{connection, r.patience}
		buffer.Writer.Reset(connection)
	}
	return connection, buffer, nil
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// hurriedConn gives each write a deadline.
type hurriedConn struct {
	net.Conn
	patience time.Duration
}

func (c hurriedConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.patience))
	return c.Conn.Write(data)
}
