import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopmode.secrets.masker import MASK, Masker, secrets_in_file

RANDOM = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cD0fG2hJ4"
PEM_LINES = [f"-----BEGIN RSA {'PRIVATE'} KEY-----", RANDOM, RANDOM, "aB3d", "-----END RSA PRIVATE KEY-----"]


@pytest.mark.parametrize(
    "name",
    ["OPENAI_API_KEY", "GH_TOKEN", "npm_config__authToken", "PGPASSWORD", "MYSQL_PWD", "DB_PASS", "SENTRY_DSN", "KEY2"],
)
def test_secret_variables(name):
    assert Masker({name: "hunter22"})("is hunter22.") == f"is {MASK}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSH_AUTH_SOCK", "/tmp/ssh-XXXXabcd/agent.123"),
        ("PWD", "/home/me/project"),
        ("OLDPWD", "/home/me/project"),
        ("PATH", "/usr/bin:/bin"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("TOKEN_FILE", "token.txt"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("GIT_AUTHOR_EMAIL", "ada@example.com"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("MAX_TOKENS", "10000000"),
        ("KEYBOARD", "us-international"),
        ("API_KEY", "1234567"),
        ("AUTH_URL", "http://localhost:3000"),
        ("TOKEN_URL", "https://example.com/oauth2/v2.0/token"),
        ("HTTP_PROXY", "http://localhost:3128/a@b"),
    ],
)
def test_ordinary_values(name, value):
    assert Masker({name: value})(value) == value


@pytest.mark.parametrize(
    ("name", "url"),
    [("WEBHOOK", "https://a.example/hook"), ("DSN", "https://k@a.example"), ("AUTH", f"https://a.example/{RANDOM}")],
)
def test_urls_that_are_secrets(name, url):
    assert Masker({name: url})(url) == MASK


def test_values_in_files():
    text = f"""export DB_PASSWORD=hunter-01 # old
        api_key = 'hunter-02'
        {{"type": "service_account", "clientSecret": "hunter-03"}}
        //localhost:4873/:_authToken=hunter-04
        machine a.example login me password hunter-05
        token: hunter-06
        STRIPE={RANDOM}
        PG_PASSWORD=postgres
        MODEL=big-model-4-20250514
        AUTH_URL=http://localhost:3000"""
    assert set(secrets_in_file(text)) == {RANDOM, *(f"hunter-0{number}" for number in range(1, 7))}


@given(st.text(), st.text("abXY09+-_]^\\é", min_size=8), st.text())
def test_digests_mask_like_the_secret_itself(before, secret, after):
    knowing, text = Masker({"TOKEN": secret}), before + secret + after
    assert Masker({}, seen=knowing.digests())(text) == knowing(text)


def test_a_key_that_starts_like_a_path():
    assert Masker({"AWS_SECRET_ACCESS_KEY": f"/{RANDOM}"})(f"/{RANDOM}") == MASK


def test_a_secret_that_holds_another():
    assert Masker({"A_KEY": "hunter22", "B_KEY": "hunter22-and-more"})("hunter22-and-more") == MASK


def test_other_spellings():
    mask = Masker({"PASSWORD": 'pa"ss wörd', "DATABASE_URL": "postgres://me:hunter%4022@db/app"})
    assert mask(json.dumps('pa"ss wörd')) == f'"{MASK}"'
    assert mask("pa%22ss%20w%C3%B6rd, hunter@22") == f"{MASK}, {MASK}"


@pytest.mark.parametrize(
    "key",
    [
        *(start + RANDOM for start in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-", "AIza")),
        *(start + RANDOM for start in ("xoxb-", "hf_", "gsk_", "npm_", "xai-", "ya29.", "pypi-AgE")),
        "AKIA" + RANDOM[:16].upper(),
        f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
        "\n".join(PEM_LINES),
        "\\n".join(PEM_LINES),
        "\n".join(PEM_LINES[:3]),
    ],
)
def test_well_known_formats(key):
    assert Masker({})(f'key="{key}" next') == f'key="{MASK}" next'


@pytest.mark.parametrize("before", ["\\n", "--key=", "MY_", "-"])
def test_a_key_after_punctuation_or_an_escape(before):
    assert Masker({})(f"{before}ghp_{RANDOM}") == before + MASK


def test_credentials_in_urls_and_headers():
    text = "git clone https://me:{}@example.com; Authorization: Bearer {}"
    assert Masker({})(text.format("hunter22", RANDOM)) == text.format(MASK, MASK)


@pytest.mark.parametrize(
    "text",
    ["task-1234567890-abcdefghijklmnop", "sk-learn-is-a-machine-learning-kit", "Bearer of_very_bad_news_indeed_yes"],
)
def test_ordinary_text(text):
    assert Masker({})(text) == text


@given(st.text(), st.text("abcXYZ0129+-_$\\", min_size=8), st.text())
def test_a_secret_never_survives(before, secret, after):
    assert secret not in Masker({"TOKEN": secret})(before + secret + after)


@pytest.mark.parametrize("unit", ["-eyJ", "-sk-", "Bearer ", "://a:", " =", " ", "a"])
def test_repetitive_text_does_not_make_the_patterns_backtrack(unit):
    """At this size, a quadratic search would not end."""
    assert Masker({})(f"{PEM_LINES[0]}{unit * 200_000}!").endswith("!")


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("DB_PASSWORD=xkqzvbnmwp", f"DB_PASSWORD={MASK}"),
        ("ADMIN_PW=Tr0ub4dor&3xyz", f"ADMIN_PW={MASK}"),
        ("ANYTHING=s3cr3t-Salt!9x", f"ANYTHING={MASK}"),
        ("SMTP_PASSWORD=Pa55 #word99x", f"SMTP_PASSWORD={MASK}"),
        ("DB=postgres://u:p@ssW0rd123@h/db", f"DB=postgres://u:{MASK}@h/db"),
        ("DB_PASSWORD=postgres", None),
        ("NODE_ENV=production", None),
        ("API=https://api.example.com/v1", None),
        ("REGION=eu-central-1", None),
    ],
)
def test_a_value_in_a_secret_file_is_masked_unless_it_is_ordinary(line, masked):
    assert Masker({}, secrets_in_file(f"A=1\n{line}\n"))(line) == (masked or line)
