package main

import (
	"time"

	"github.com/spf13/pflag"
)

// limitFlags must all be above zero.
func (f *serveFlags) limitFlags() *pflag.FlagSet {
	flags, limits := &pflag.FlagSet{}, &f.proxy.Limits
	flags.Int64Var(&limits.BodyBytes, "max-request-body-bytes", 3<<20, "A larger body gets 413.")
	flags.Int64Var(&limits.HeaderBytes, "max-request-header-bytes", 256<<10, "A larger URL and headers get 431.")
	flags.DurationVar(&limits.RequestTimeout, "request-timeout", 70*time.Second, "A request that is no watch or stream ends after this. Keep it above the API server's.")
	flags.DurationVar(&limits.WatchWriteTimeout, "watch-write-timeout", 10*time.Second, "A client that does not read its watch for this long is dropped.")

	flags.Int64Var(&limits.RequestsPerUser, "max-requests-per-user", 200, "A user with this many short requests in flight gets 429.")
	flags.Int64Var(&limits.WatchesPerUser, "max-watches-per-user", 2000, "A user with this many watches and streams open gets 429.")
	flags.Int64Var(&limits.MemoryBytesPerUser, "max-memory-bytes-per-user", 448<<20, "A user whose requests and watches may hold this much memory gets 429.")
	flags.Int64Var(&limits.ListBytesPerUser, "max-list-bytes-per-user", 1<<30, "A user for whom this much of filtered lists is held gets 429.")
	flags.Int64Var(&limits.GroupShares, "service-account-shares", 2, "How many users' limits a tenant's service accounts have together. So have all anonymous callers.")

	flags.Int64Var(&f.newTokens.PerAddress, "max-new-tokens-per-address", 1000, "An address with this many tokens waiting for their first review gets 429.")
	flags.Int64Var(&f.newTokens.Reviews, "max-new-token-reviews", 16, "How many tokens get their first review at a time.")
	flags.IntVar(&f.newTokens.Share, "fair-new-tokens-per-address", 2, "An address with more tokens waiting for their first review has them reviewed in single file.")
	flags.IntVar(&f.newTokens.Rate, "paced-new-tokens-per-second", 100, "How many reviews of an address in single file start at the least.")

	flags.IntVar(&limits.FairRequests, "fair-requests-per-user", 8, "While others are active, a user with more requests in flight goes in single file.")
	flags.IntVar(&limits.SustainedRequests, "sustained-requests-per-user", 1, "While others are active, how many requests go side by side of a user who never pauses.")
	flags.IntVar(&limits.PacedRate, "paced-requests-per-second", 100, "How many requests of a user in line start at the least. A list across namespaces counts once for each.")
	flags.DurationVar(&limits.PacedWait, "max-paced-wait", 15*time.Second, "A request gets 429 if those before it in line may take longer.")
	return flags
}
