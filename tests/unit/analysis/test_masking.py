import base64
import random
import shlex
import string

import pytest

from opprof.model.masking import masked, masked_source

SECRET = "hunter2"


@pytest.mark.parametrize(
    "line",
    [
        "x.py --token=§ --lr 3",
        "x.py --api-key § --hf_token § -password § --clientSecret § --secret-key-base §",
        "env HF_TOKEN=§ PGPASSWORD=§ AWS_SECRET_ACCESS_KEY=§ OPENAI_API_KEY_2=§ python x.py",
        "env API_KEY_PROD=§ HF_TOKEN_WRITE=§ python x.py",
        "x.py +wandb.api_key=§ --env=TOKEN=§ -e DB_PASS=§ --key §",
        "lm_eval --model_args pretrained=gpt2,token=§,dtype=float16",
        "x.py --db postgres://bob:§@db:5432/main redis://:§@a,redis://:§@b",
        "x.py https://§@github.com/a/b.git 'https://a.b/c?x=1&access_token=§&sig=§&y=2'",
        "x.py https://x-access-token:§@github.com/a/b --dsn 'bob:§@tcp(db)/main'",
        "x.py 'Server=db;Uid=bob;Pwd=§;Database=main'",
        "sh -c 'TOKEN=§ python x.py --password § --epochs 3; echo done'",
        """bash -lc 'export API_KEY="§" && python x.py --token "§" --key=§|cat'""",
        """python -c 'login(token="§"); os.environ["HF_TOKEN"] = "§"; password = "§"'""",
        """python -c 'run(["x", "--token", "§"]); environ.setdefault("HF_TOKEN", "§")'""",
        """x.py '{"api_key": "§", "max_tokens": 5, "auth": {"user": "bob", "password":§}}'""",
        """x.py --config='{"api_keys": §, "n": 1}'""".replace("§,", '"§",'),
        r"""sh -c 'python x.py "{\"token\": \"§\", \"n\": 1}"'""",
        "curl -H 'Authorization: Bearer §' -H 'X-Api-Key: §' -H Cookie:§ -u bob:§",
        """sh -c 'curl -H "Authorization: Basic §" --user bob:§ host'""",
        """python -c 'token="§'""",
        "vllm serve gpt2 --api-key § § --port 8000",
        "x.py --wandbkey § --dbpass § --login bob:§ bob/§@db:1521 MODEL.API_KEY § db.password §",
    ],
)
def test_only_the_secret_is_masked(line):
    command, expected = (shlex.split(line.replace("§", each)) for each in (SECRET, "***"))
    assert list(masked(command)) == expected
    assert list(masked(expected)) == expected


@pytest.mark.parametrize(
    "secret", ["QQ ZZ", "QQ@ZZ", "QQ'ZZ", 'QQ"ZZ', "QQ,ZZ", "-QQ/ZZ=", "QQ;ZZ", "1234/QQ"]
)
def test_no_part_of_an_awkward_secret_is_left(secret):
    command = ["x.py", "--password", secret, f"--token={secret}", f"KEY={secret}"]
    commands = [command, ["sh", "-c", shlex.join(command)], ["python", "-c", f"run({command})"]]
    if " " not in secret:
        commands.append([f"postgres://bob:{secret}@db/main"])
    for each in commands:
        shown = " ".join(masked(each))
        assert "QQ" not in shown and "ZZ" not in shown


@pytest.mark.parametrize(
    "line",
    [
        "python x.py --max-tokens 128 --max_new_tokens=5 --tokenizer gpt2 --keyframes 3 --monkey a",
        "x.py --eos-token '</s>' --pad_token=PAD --label-key y --token-budget 9 --passes 2",
        "x.py --use-auth-token --lr 3 --no-auth data --auth=false --token-file t --key a/b.pem",
        "python -m launcher --auth train.py --author bob",
        "x.py meta-llama/Meta-Llama-3.1-8B-Instruct Qwen/Qwen2.5-VL-72B-Instruct-AWQ",
        "x.py TheBloke/Mixtral-8x7B-Instruct-v0.1-GPTQ Qwen/Qwen3-235B-A22B-FP8 sk-learn-baseline",
        "x.py Wav2Vec2ForAudioFrameClassification XLMRobertaForQuestionAnswering hf_transfer",
        "x.py laion/CLIP-ViT-bigG-14-laion2B-39B-b160k runs/2024-01-01_LR1e-4_BS32_GPT2",
        "x.py --revision 5a51e2b9c0d14f7e8a3b6c2d9e0f1a4b7c8d3e6f",
        "x.py --run 123e4567-e89b-12d3-a456-426614174000",
        "/nix/store/9krlzvny65gdc8s7kpb6lkx8cd02c25b-python3/bin/python /data/key=3/x.parquet",
        "x.py http://auth:8000/a@b ssh://git@host/a postgres://bob@db image:v1@sha256:ab12",
        "uvicorn auth:app my.auth:app --host 0.0.0.0",
        "python -c 'token = sample(logits); print(token, key == 3, d[\"key\"], token)'",
        "python -u x.py",
        "x.py --out runs/ViTB16x224Lr3e4Bs256 --state-dict-key model --use-auth-token train.csv",
        "python -m my.auth serve server.key out org/model@main",
    ],
)
def test_ordinary_arguments_stay(line):
    assert list(masked(shlex.split(line))) == shlex.split(line)


def test_tokens_are_known_by_their_prefix_or_their_look():
    generator = random.Random(0)

    def word(length, alphabet=string.ascii_letters + string.digits):
        return "".join(generator.choices(alphabet, k=length))

    for token in (
        *(prefix + word(34, "abcd") for prefix in ("hf_", "ghp_", "sk-", "sk-proj-", "glpat-")),
        "AKIA" + word(16, string.ascii_uppercase),
        f"eyJ{word(20)}.{word(30)}.{word(40)}",
    ):
        assert masked([token, f"f('{token}')", f"/tmp/{token}"]) == ("***", "f('***')", "/tmp/***")
    assert masked(["wandb", "login", word(40, "0123456789abcdef")])[2] == "***"
    assert masked([f"https://hooks.example.com/T01/{word(32)}"])[0].endswith("/T01/***")
    for make in (lambda: word(32), lambda: base64.b64encode(generator.randbytes(30)).decode()):
        assert sum(masked([make()]) == ("***",) for _ in range(500)) >= 490


@pytest.mark.parametrize(
    "line",
    [
        'os.environ["API_KEY"] = "{}"',
        'password: str | None = "{}"',
        'reply = get(url, auth=("bob", "{}"))',
        "client = Client(api_key=f'{}', key=keys[0])",
        'if token == "{}": run(x)',
        'db = connect("postgres://bob:{}@db")',
        "y = model(x)  # password: {}",
    ],
)
def test_a_secret_in_a_line_of_source_is_masked(line):
    assert masked_source(line.format("hunter2")) == line.format("***")


@pytest.mark.parametrize(
    "line",
    [
        'y = attend(q, "causal", key=keys[0], token=self.token)',
        "key = (x @ w).view(2, 3)",
        'if mode == "train": token = logits.argmax(-1)',
    ],
)
def test_ordinary_source_stays_as_it_is(line):
    assert masked_source(line) == line
