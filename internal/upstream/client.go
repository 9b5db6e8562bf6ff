// Package upstream sends requests to the API server, each as a stated identity.
package upstream

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/cert"
)

const (
	// watchWindow is how much of a watch waits in our memory while its client does not read.
	watchWindow = 64 << 10
	caPeriod    = 2 * time.Second
)

// Client reaches one API server.
type Client struct {
	server  *url.URL
	config  *rest.Config
	current atomic.Pointer[connections]
	token   *tokenFile
	observe func()
}

// connections are made again when the cluster's CA file changes. Those that are open stay.
type connections struct {
	// bare holds no credential of ours, so a request over it can do only what its own token allows.
	bare, own transports
	ca        []byte
}

// transports has one of each protocol. Short requests are cheaper over pooled HTTP/1.1, and upgrades need it;
// watches share HTTP/2 connections, whose pings find a dead peer.
type transports struct{ pooled, multiplexed http.RoundTripper }

// New reads the files that the configuration names, and does no other I/O. It calls observe for each request.
func New(config *rest.Config, observe func()) (*Client, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{server: server, config: rest.CopyConfig(config), observe: observe}
	if path := config.BearerTokenFile; path != "" {
		if c.token, err = openTokenFile(path); err != nil {
			return nil, err
		}
		c.config.BearerToken, c.config.BearerTokenFile = "", ""
	}
	return c, c.connect()
}

// connect does nothing while the CA is the same, and changes nothing if it fails.
func (c *Client) connect() (err error) {
	own, next := rest.CopyConfig(c.config), &connections{}
	if own.CAFile != "" && len(own.CAData) == 0 {
		if own.CAData, err = os.ReadFile(own.CAFile); err == nil {
			_, err = cert.ParseCertsPEM(own.CAData)
		}
	}
	if last := c.current.Load(); err != nil || last != nil && bytes.Equal(last.ca, own.CAData) {
		return err
	}
	next.ca = own.CAData
	if next.bare, err = newTransports(rest.AnonymousClientConfig(own)); err != nil {
		return err
	}
	if c.token != nil {
		own.Wrap(transport.TokenSourceWrapTransport(c.token))
	}
	if next.own, err = newTransports(own); err == nil {
		c.current.Store(next)
	}
	return err
}

func newTransports(config *rest.Config) (transports, error) {
	transportConfig, err := config.TransportConfig()
	if err != nil {
		return transports{}, err
	}
	build := func(http2 bool) (http.RoundTripper, error) {
		tlsConfig, err := transport.TLSConfigFor(transportConfig)
		if err != nil {
			return nil, err
		}
		base := &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DialContext:            (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
			TLSClientConfig:        tlsConfig,
			TLSHandshakeTimeout:    10 * time.Second,
			DisableCompression:     true,
			MaxIdleConnsPerHost:    64,
			IdleConnTimeout:        30 * time.Second,
			MaxResponseHeaderBytes: 256 << 10,
			ReadBufferSize:         16 << 10,
			ForceAttemptHTTP2:      http2,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second, MaxReceiveBufferPerStream: watchWindow},
		}
		if config.Proxy != nil {
			base.Proxy = config.Proxy
		}
		return transport.HTTPWrappersForConfig(transportConfig, base)
	}
	pooled, err := build(false)
	if err != nil {
		return transports{}, err
	}
	multiplexed, err := build(true)
	return transports{pooled, multiplexed}, err
}

// Run follows the token file and the CA file until the context ends.
func (c *Client) Run(ctx context.Context) {
	if c.token != nil {
		go c.token.follow(ctx, c.accepts)
	}
	wait.UntilWithContext(ctx, func(context.Context) {
		if err := c.connect(); err != nil {
			slog.Warn("cannot read the cluster's CA again, so the last one stays", "error", err)
		}
	}, caPeriod)
}

func (c *Client) accepts(ctx context.Context, token string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	response, err := c.Do(ctx, Request{Path: "/api", As: Identity{Token: token}})
	if err == nil {
		_ = response.Body.Close()
	}
	return err == nil
}

// OwnConfig configures client-go clients to act as the server itself.
func (c *Client) OwnConfig() *rest.Config {
	return &rest.Config{Host: c.server.String(), Transport: ownTransport{c}, QPS: -1, UserAgent: "tenantgate"}
}

type ownTransport struct{ *Client }

func (t ownTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	t.observe()
	return t.current.Load().own.multiplexed.RoundTrip(r)
}

// Aim points a URL's path at the API server.
func (c *Client) Aim(u *url.URL) {
	u.Scheme, u.Host = c.server.Scheme, c.server.Host
	if u.RawPath != "" {
		u.RawPath = strings.TrimSuffix(c.server.EscapedPath(), "/") + u.RawPath
	}
	u.Path = strings.TrimSuffix(c.server.Path, "/") + u.Path
}

// RoundTrip sends a request that carries no credential yet.
func (c *Client) RoundTrip(r *http.Request, as Identity, watch bool) (*http.Response, error) {
	c.observe()
	pair, ours := c.current.Load().bare, as.Token == "" && as.Impersonate.UserName != ""
	if ours {
		pair = c.current.Load().own
	}
	next := pair.pooled
	if watch {
		next = pair.multiplexed
	}
	if as.Impersonate.UserName != "" {
		next = transport.NewImpersonatingRoundTripper(as.Impersonate, next)
	}
	if as.Token != "" {
		r.Header.Set("Authorization", "Bearer "+as.Token)
	}
	response, err := next.RoundTrip(r)
	if err != nil {
		return nil, BadGateway(err)
	}
	if ours && response.StatusCode == http.StatusUnauthorized && !relayed(r) {
		// A 401 would make the client throw away a good login.
		_ = response.Body.Close()
		return nil, BadGateway(errors.New("it rejected tenantgate's own credential"))
	}
	return response, nil
}

// relayed reports a request that the API server passes on to a pod, service or node, whose 401 is its own.
func relayed(r *http.Request) bool {
	info, ok := request.RequestInfoFrom(r.Context())
	return ok && info.Subresource == "proxy"
}

// Request is a request that the proxy composes itself.
type Request struct {
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         []byte
	As           Identity
	Watch        bool
}

// Do returns the API server's Status as the error for anything but success.
func (c *Client) Do(ctx context.Context, call Request) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, call.Method, "", bytes.NewReader(call.Body))
	if err != nil {
		return nil, err
	}
	r.URL = &url.URL{Path: call.Path, RawQuery: call.Query.Encode()}
	c.Aim(r.URL)
	if call.Header != nil {
		r.Header = call.Header.Clone()
	}
	response, err := c.RoundTrip(r, call.As, call.Watch)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	return nil, ErrorFrom(response)
}
