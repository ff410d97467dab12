//! Who is looking. Every request shows a token, so a session ends the moment that its token does.

use std::sync::Arc;

use axum::extract::rejection::FormRejection;
use axum::extract::{Form, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use maud::html;
use skerry_model::{Gid, Timestamp, Uid};
use skerry_proto::lobby::Ticket;
use skerry_proto::v1::{self, TokenState};
use skerry_proto::{NotAToken, Token};

use super::{Dashboard, frame};
use crate::identity::{Identity, Viewer};
use crate::now;

/// In seconds. Browsers keep no cookie for much longer.
const LONGEST_COOKIE: u64 = 365 * 86_400;

/// The holder of a good token.
pub struct Guest {
    pub viewer: Viewer,
    /// The user to whom the token is bound, by id and name.
    pub user: Option<(Uid, String)>,
    /// An operator, an administrator, or the holder of a token that is bound to nobody.
    pub is_admin: bool,
}

/// None of them quotes what was shown.
#[derive(Debug, thiserror::Error)]
enum Denial {
    #[error("This dashboard needs a token.")]
    Missing,
    #[error("That is not a token: {0}.")]
    Garbled(NotAToken),
    #[error("This cluster has no such dashboard token. One for joining machines does not count.")]
    Unknown,
    #[error("That token has expired.")]
    Expired,
    #[error("That token has been revoked.")]
    Revoked,
}

#[derive(serde::Deserialize)]
pub struct Login {
    token: String,
}

impl Dashboard {
    fn check(&self, text: Option<&str>) -> Result<(Token, v1::Token), Denial> {
        let token: Token = text.ok_or(Denial::Missing)?.parse().map_err(Denial::Garbled)?;
        let view = self.services.view();
        let known = view.roll.token_for_dashboard(token.secret.hash()).ok_or(Denial::Unknown)?;
        match known.state(now()) {
            TokenState::Valid => Ok((token, known.facts.clone())),
            TokenState::Revoked => Err(Denial::Revoked),
            TokenState::Expired | TokenState::Used | TokenState::Unspecified => {
                Err(Denial::Expired)
            }
        }
    }

    /// A bound token counts as its user would on the controller's machine.
    async fn guest(&self, scope: v1::TokenScope) -> Guest {
        let view = self.services.view();
        let identity = scope.uid.map(|uid| Identity::local(&view.site, Uid(uid), Gid(scope.gid)));
        let Some((user, mut identity)) = identity.and_then(|it| Some((it.user()?, it))) else {
            return Guest { viewer: Viewer::default(), user: None, is_admin: true };
        };
        let name = self.services.users.owner(user).await.user;
        identity.promote(view.snapshot.accounts().admin_level(&name), "", None);
        let viewer = self.services.viewer(&identity).await;
        Guest { viewer, user: Some((user.caller.uid, name)), is_admin: identity.is_admin() }
    }

    /// Browsers do not keep cookies apart by port, so the name does.
    fn cookie_name(&self) -> String {
        format!("skerry-{}", self.port)
    }

    fn cookie(&self, value: &str, seconds: u64) -> String {
        let (name, secure) = (self.cookie_name(), if self.is_encrypted { "; Secure" } else { "" });
        format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
    }

    fn shown_token<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let all = |name| headers.get_all(name).into_iter().map(|value| value.as_bytes());
        let mut schemes = all(AUTHORIZATION).filter_map(|it| text(it)?.split_once(' '));
        let bearer = schemes.find(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // Another service's cookie may be any bytes.
        let cookies = all(COOKIE).flat_map(|line| line.split(|&byte| byte == b';'));
        let mut cookies = cookies.filter_map(|it| text(it)?.split_once('='));
        let own = self.cookie_name();
        bearer.or_else(|| cookies.find(|(name, _)| *name == own)).map(|(_, token)| token)
    }
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().map(str::trim)
}

/// Stands before every route that tells anything of the cluster.
pub async fn admit(
    State(dashboard): State<Arc<Dashboard>>,
    mut request: Request,
    next: Next,
) -> Response {
    let facts = match dashboard.check(dashboard.shown_token(request.headers())) {
        Ok((_, facts)) => facts,
        Err(denial) => return denial.into_response(),
    };
    let Ok(_place) = dashboard.places.try_acquire() else {
        let advice = html! { p { "Too many pages are being asked for. Try again in a moment." } };
        return (StatusCode::SERVICE_UNAVAILABLE, frame::alone("Busy", &advice)).into_response();
    };
    let _pass = request.extensions().get::<Ticket>().map(Ticket::admit);
    let guest = dashboard.guest(facts.scope.unwrap_or_default()).await;
    request.extensions_mut().insert(Arc::new(guest));
    next.run(request).await
}

/// Takes the token from a link or a form, and moves it out of the address bar.
pub async fn log_in(
    State(dashboard): State<Arc<Dashboard>>,
    login: Result<Form<Login>, FormRejection>,
) -> Response {
    match dashboard.check(login.as_ref().ok().map(|login| login.token.as_str())) {
        Ok((token, facts)) => {
            let left = facts.expires.map_or(Timestamp::NEVER, Timestamp).since(now());
            let cookie = dashboard.cookie(&token.reveal(), left.as_secs().min(LONGEST_COOKIE));
            ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
        }
        Err(denial) => denial.into_response(),
    }
}

pub async fn log_out(State(dashboard): State<Arc<Dashboard>>) -> Response {
    ([(SET_COOKIE, dashboard.cookie("", 0))], Redirect::to("/")).into_response()
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let form = html! {
            p.complaint[!matches!(self, Self::Missing)] { (self.to_string()) }
            form.login method="post" action="/login" {
                input type="password" name="token" aria-label="Token" placeholder="skerry1.…"
                    autocomplete="current-password" required autofocus;
                button { "Log in" }
            }
            p.faint {
                "An administrator makes one on the controller's machine, with "
                code { "skerry token create --dashboard" } "."
            }
        };
        let challenge = [(WWW_AUTHENTICATE, "Bearer")];
        (StatusCode::UNAUTHORIZED, challenge, frame::alone("Log in", &form)).into_response()
    }
}
