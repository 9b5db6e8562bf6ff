package proxy_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/proxy"
)

// A proxy with a login of its own. It has not read the cluster, so it refuses what it would have to filter.
// The folder examples/embedding has a whole program.
func Example() {
	keys := bearertoken.New(authenticator.TokenFunc(func(_ context.Context, key string) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: &user.DefaultInfo{Name: "ann"}}, key == "anns-key", nil
	}))
	handler, err := proxy.New(&rest.Config{Host: "https://127.0.0.1:6443"}, proxy.Options{Authenticator: keys, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}
	// A real program now calls `go handler.Run(ctx)`, and serves the handler over TLS.
	fmt.Println(handler.Ready())

	for _, key := range []string{"anns-key", "another"} {
		request, answer := httptest.NewRequest(http.MethodGet, "/api/v1/nodes", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+key)
		handler.ServeHTTP(answer, request)
		fmt.Println(key, answer.Code)
	}
	// Output:
	// tenantgate is not ready: the cache of capsuleconfigurations is not filled yet
	// anns-key 503
	// another 401
}
