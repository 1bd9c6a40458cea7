import pytest

import hbprior
from hbprior.text.boilerplate import shared_runs, without_runs

NOTICE = "This message is private and meant only for the person to whom it was sent."
BODIES = [f"Parcel{k} came late{k}" for k in range(20)]


@pytest.mark.parametrize(
    "form", ["{notice}\n\n{body}", "{body} {notice}", "{notice} {body} {notice}"]
)
@pytest.mark.parametrize("notice", [NOTICE, "本邮件仅供收件人阅读请勿转发给其他任何人"])
def test_text_that_all_documents_share_is_dropped_wherever_it_stands(form, notice):
    pool = [form.format(notice=notice, body=body) for body in BODIES]
    assert [without_runs(text, shared_runs(pool)) for text in pool] == BODIES


def test_line_breaks_do_not_hide_it():
    runs = shared_runs(f"{NOTICE} {body}" for body in BODIES)
    assert without_runs(NOTICE.replace(" ", "\r\n") + " Hello", runs) == "Hello"


def test_a_template_of_one_class_a_short_greeting_repeats_and_a_tiny_pool_are_kept():
    noticed = [f"{NOTICE} {body}" for body in BODIES]
    assert not shared_runs(noticed[:15] + BODIES[15:])
    assert not shared_runs(f"Dear support team, {body}" for body in BODIES)
    assert not shared_runs([NOTICE] * 500 + BODIES)
    assert not shared_runs(noticed[:3])


def test_the_encoder_skips_it_after_a_save_and_until_the_next_pool(encoder, tmp_path):
    def vector(prior, text):
        return prior.layout.reader.read([text]).vectors[1]

    plain, text = hbprior.generic_prior(encoder), f"{NOTICE} I was charged twice"
    plain.adapt([f"{NOTICE} {body}" for body in BODIES]).save(tmp_path / "prior")
    adapted = hbprior.load(tmp_path / "prior")
    assert vector(adapted, text) == pytest.approx(vector(plain, "I was charged twice"))
    assert vector(adapted.adapt(BODIES), text) == pytest.approx(vector(plain, text))
    assert vector(adapted, text) != pytest.approx(vector(plain, text), abs=0.01)
