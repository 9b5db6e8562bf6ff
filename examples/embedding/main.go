// Command embedding serves tenantgate with a login of its own: API keys from a file, one line each of "KEY USER [GROUP...]".
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenantgate/tenantgate/proxy"
)

// apiKeys holds digests, so that the time of a lookup tells nothing of a key.
type apiKeys map[[sha256.Size]byte]user.Info

func (keys apiKeys) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	u, known := keys[sha256.Sum256([]byte(token))]
	return &authenticator.Response{User: u}, known, nil
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "A login with the rights of the chart's service account tenantgate.")
	keyFile := flag.String("api-keys", "", "The file of API keys.")
	address := flag.String("address", "127.0.0.1:9001", "Where to serve.")
	cert, key := flag.String("tls-cert-file", "", "The serving certificate."), flag.String("tls-private-key-file", "", "Its key.")
	flag.Parse()

	text, err := os.ReadFile(*keyFile)
	if err != nil {
		log.Fatal(err)
	}
	keys := apiKeys{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			keys[sha256.Sum256([]byte(fields[0]))] = &user.DefaultInfo{Name: fields[1], Groups: fields[2:]}
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		log.Fatal(err)
	}

	options := proxy.Options{Authenticator: bearertoken.New(keys)}
	options.Tenancy.Standalone = true
	handler, err := proxy.New(config, options)
	if err != nil {
		log.Fatal(err)
	}
	go handler.Run(context.Background())
	server := &http.Server{Addr: *address, Handler: handler, ReadHeaderTimeout: 30 * time.Second}
	log.Fatal(server.ListenAndServeTLS(*cert, *key))
}
