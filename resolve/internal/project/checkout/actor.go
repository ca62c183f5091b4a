package checkout

import (
	"cmp"
	"context"
	"os"
)

// Actor names the account that started the CI job, or else the user as their commits do. It may be empty.
func (c *Checkout) Actor(ctx context.Context) string {
	if account := cmp.Or(os.Getenv("GITHUB_ACTOR"), os.Getenv("GITLAB_USER_LOGIN")); account != "" {
		return account
	}
	if !c.InGit() {
		return ""
	}
	return c.Git.Ask(ctx, "config", "user.name")
}
