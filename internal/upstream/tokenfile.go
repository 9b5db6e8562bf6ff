package upstream

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"k8s.io/apimachinery/pkg/util/wait"
)

// tokenFile is the server's own token. client-go would hold a half-written one for a minute,
// so a new one is taken only once the API server has accepted it.
type tokenFile struct {
	path    string
	current atomic.Pointer[oauth2.Token]
}

func openTokenFile(path string) (*tokenFile, error) {
	f := &tokenFile{path: path}
	token, err := f.read()
	f.current.Store(token)
	return f, err
}

func (f *tokenFile) read() (*oauth2.Token, error) {
	data, err := os.ReadFile(f.path)
	return &oauth2.Token{AccessToken: strings.TrimSpace(string(data))}, err
}

func (f *tokenFile) Token() (*oauth2.Token, error) { return f.current.Load(), nil }

func (f *tokenFile) follow(ctx context.Context, accepted func(context.Context, string) bool) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		token, err := f.read()
		switch {
		case err != nil || token.AccessToken == "" || token.AccessToken == f.current.Load().AccessToken:
		case accepted(ctx, token.AccessToken):
			f.current.Store(token)
		default:
			slog.Warn("the API server does not accept the token in the file, so the last one stays")
		}
	}, time.Second)
}
