import pytest
from hypothesis import given
from hypothesis import strategies as st

import wavegauge
from support import data
from wavegauge.text.kernel_names import full_name, short_names

ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<{0}, at::native::{1}, std::array<char*, 2ul> >(int)"
)
TENSILE = "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT{}_MI16x16x1_SN_LDSB1_AFC1_GSU{}_WG32_8_1"


@pytest.mark.parametrize(
    "labels",
    [
        {"void ns::scale<float>(float*) [clone .kd]": "scale", "3 / 0x1700": "3 / 0x1700", "": "(unnamed)"},
        {"_Z5scaleIfEvPT_.kd": "scale<float>", "_Z5scaleIdEvPT_": "scale<double>"},
        {"void ck_tile::kentry<256, 2, ck_tile::FmhaFwdKernel<int>>(int)": "FmhaFwdKernel"},
        {"f(int)": "f<int>", "f(float)": "f<float>"},
        {"std::enable_if<(8 > 0), void>::type a::norm<8>(int)": "norm", "void <unnamed>::g<(int)4>(T1)": "g"},
        {
            ELEMENTWISE.format(4, "AbsFunctor<float>"): "vectorized_elementwise_kernel<AbsFunctor, 4>",
            ELEMENTWISE.format(8, "AbsFunctor<c10::Half>"): "vectorized_elementwise_kernel<AbsFunctor, 8>",
            ELEMENTWISE.format(4, "exp_kernel_cuda(int)::{lambda()#1}"): "vectorized_elementwise_kernel<exp>",
        },
        {
            TENSILE.format("64x16x256", 1): "Cijk_Alik_Bljk_BBS…MT64x16x256<GSU1>",
            TENSILE.format("64x16x256", 2): "Cijk_Alik_Bljk_BBS…MT64x16x256<GSU2>",
            TENSILE.format("32x32x64", 1): "Cijk_Alik_Bljk_BBS…MT32x32x64",
        },
    ],
)
def test_labels_show_what_differs(labels):
    assert short_names(list(labels)) == tuple(labels.values())


@given(
    st.lists(
        st.lists(st.sampled_from([*"f<>(), _1", "::", " [1]", ".kd", "_Z", "x" * 45]), max_size=6).map(
            "".join
        ),
        unique=True,
    )
)
def test_labels_are_short_distinct_and_independent_of_order(names):
    labels = short_names(names)
    assert len(set(labels)) == len(names)
    assert all(0 < len(label) <= 50 for label in labels)
    assert short_names(names[::-1]) == labels[::-1]


def test_167_instances_of_one_template_need_no_numbering():
    names = wavegauge.load(data("dispatch/rocprof-compute/L2_mi200_2022")).dispatches.kernel.names
    labels = short_names(names)
    assert len(set(labels)) == 167
    assert not any("[" in label for label in labels)


def test_half_precision_types_and_cut_symbols():
    assert full_name("_ZN2ns5scaleIDF16_Li4EEEvPT_") == "void ns::scale<_Float16, 4>(_Float16*)"
    assert short_names(["_ZN2ns5scaleIDF16_Li", "_Z4deep" + "F" * 100_000]) == ("scale", "deep")


def test_a_name_that_is_not_mangled_after_all_stays():
    assert full_name("_Zero") == "_Zero"


def test_kernels_that_differ_only_in_namespace_are_labelled_by_it():
    scopes = ("fp8_ptp", "m_grouped_fp8", "fp8_acc")
    names = [f"void lib::device_kernel<a::{scope}::Gemm>(a::{scope}::Gemm::Params)" for scope in scopes]
    assert short_names(names) == tuple(f"device_kernel<{scope}>" for scope in scopes)
    assert short_names(["forward::run(int)", "backward::run(int)"]) == ("run<forward>", "run<backward>")
