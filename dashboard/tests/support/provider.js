// A real OpenID provider on loopback. Any name signs in with any password, and is then in the group of that name.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

export const CLIENT_SECRET = "a secret: with + signs / that need escaping";

export async function startProvider(dashboard) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const client = {
    // A native client may come back to any port on loopback.
    application_type: "native",
    redirect_uris: [`${dashboard}/ui/login`, "http://localhost/callback"],
    grant_types: ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
  };
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const provider = new Provider(url, {
    clients: [
      { ...client, client_id: "with-secret", client_secret: CLIENT_SECRET },
      {
        ...client,
        client_id: "public",
        token_endpoint_auth_method: "none",
        id_token_signed_response_alg: "PS256",
      },
    ],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    pkce: { required: () => true },
    features: { deviceFlow: { enabled: true } },
    claims: { email: ["email", "email_verified"], profile: ["groups"] },
    conformIdTokenClaims: false,
    findAccount: (_, id) => ({
      accountId: id,
      claims: () => ({ sub: id, email: `${id}@acme.example`, email_verified: true, groups: ["staff", id] }),
    }),
  });
  // Its pages name a font on the internet, which no test may ask for.
  provider.use(async (context, next) => {
    await next();
    if (typeof context.body === "string")
      context.body = context.body.replaceAll(/@import url\([^)]*\);/g, "");
  });
  server.on("request", provider.callback());
  return {
    url,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/** Fills in the provider's own two forms. */
export async function signInAs(page, name) {
  await page.getByPlaceholder("Enter any login").fill(name);
  await page.getByPlaceholder("and password").fill("any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}
