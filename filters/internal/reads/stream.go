package reads

import (
	"encoding/binary"
	"errors"
	"net/http"

	"golang.org/x/net/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/tenantgate/tenantgate/internal/codec"
)

// An event up to copyUpTo goes out in one write. A larger one is not copied, since a thousand clients may be slow to take it.
const copyUpTo = 16 << 10

// stream writes watch events to a client, over HTTP or WebSocket. It answers only when it first has to,
// so that an error before then is still an HTTP status.
type stream struct {
	w      http.ResponseWriter
	r      *http.Request
	format codec.Format
	// hangUp is called when a WebSocket client goes away.
	hangUp func()

	encoding    codec.Encoding
	sentColumns bool
	unflushed   bool
	socket      *websocket.Conn
	release     func()
}

func (s *stream) started() bool { return s.encoding != "" }

func (s *stream) start(encoding codec.Encoding) error {
	if s.started() {
		return nil
	}
	s.encoding = encoding
	if wsstream.IsWebSocketRequest(s.r) {
		return s.upgrade()
	}
	contentType := string(encoding)
	if encoding == codec.Protobuf {
		contentType += ";stream=watch"
	}
	s.w.Header().Set("Content-Type", contentType)
	s.w.Header().Set("Cache-Control", "no-cache, private")
	s.w.WriteHeader(http.StatusOK)
	s.unflushed = true
	return nil
}

func (s *stream) upgrade() error {
	sockets, done, served := make(chan *websocket.Conn), make(chan struct{}), make(chan struct{})
	server := websocket.Server{
		// Authentication has taken the token out of the protocols, so it cannot be echoed.
		Handshake: func(config *websocket.Config, _ *http.Request) error {
			config.Protocol = config.Protocol[:min(1, len(config.Protocol))]
			return nil
		},
		Handler: func(socket *websocket.Conn) {
			sockets <- socket
			<-done
		},
	}
	go func() {
		defer close(served)
		server.ServeHTTP(s.w, s.r)
	}()
	select {
	case s.socket = <-sockets:
	case <-served:
		return errors.New("the WebSocket handshake failed")
	}
	s.release = func() {
		_ = s.socket.Close()
		close(done)
		<-served
	}
	s.socket.MaxPayloadBytes = 1 << 10
	go func() {
		wsstream.IgnoreReceives(s.socket, 0)
		s.hangUp()
	}()
	return nil
}

func (s *stream) send(event codec.Event) error {
	if err := s.start(event.Encoding); err != nil {
		return err
	}
	if event.Encoding != s.encoding {
		return errors.New("the API server changed its encoding during a watch")
	}
	if s.sentColumns || event.Type == watch.Bookmark {
		event.Columns = nil
	}
	s.sentColumns = s.sentColumns || event.Columns != nil

	parts, err := s.format.Event(event)
	switch {
	case err != nil:
		return err
	case s.release != nil:
		return s.sendMessage(parts.Join())
	case wsstream.IsWebSocketRequest(s.r):
		return errors.New("the WebSocket is not open")
	case s.encoding == codec.Protobuf:
		parts[0] = append(binary.BigEndian.AppendUint32(nil, uint32(parts.Size())), parts[0]...) //nolint:gosec // The codec bounds an item.
	}
	if s.unflushed = true; parts.Size() <= copyUpTo {
		parts = codec.Parts{parts.Join()}
	}
	for _, part := range parts {
		if len(part) > 0 && err == nil {
			_, err = s.w.Write(part)
		}
	}
	return err
}

func (s *stream) sendMessage(message []byte) error {
	if s.encoding == codec.Protobuf {
		return websocket.Message.Send(s.socket, message)
	}
	return websocket.Message.Send(s.socket, string(message))
}

func (s *stream) flush() error {
	if !s.unflushed {
		return nil
	}
	s.unflushed = false
	return http.NewResponseController(s.w).Flush()
}

func (s *stream) fail(status metav1.Status) {
	encoding := s.encoding
	if !s.started() {
		encoding = s.format.Preferred()
	}
	_ = s.send(codec.Failure(encoding, status))
}

func (s *stream) close() {
	if s.release != nil {
		s.release()
	}
}
